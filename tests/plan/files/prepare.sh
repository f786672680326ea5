#!/bin/sh
echo "it's ready"
