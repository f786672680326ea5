"""This module reads a blob mount's options as `blobfuse2 mount` would, to which Batch passes them on.

It tells whether blobfuse would start, who could use the mount, and for how long a node would see stale data.
"""

import math
import re
from dataclasses import dataclass

_DEFAULT_SECONDS = 120
"""This is blobfuse's default for each of the cache timeouts that `_caching` reads."""
_FUSE_SWITCHES = ("allow_other", "allow_root", "ro", "nonempty", "direct_io")
_FUSE_NUMBERS = ("attr_timeout", "entry_timeout", "negative_timeout", "umask", "uid", "gid")
_IGNORED_FUSE_OPTIONS = re.compile("default_permissions|rw|delay_connect|(no)?(dev|suid|auto|user|exec)")
"""blobfuse skips any option that merely starts with one of these, so the pattern need not match a whole option."""
# These are blobfuse's own flags, which are written `--name`. Each is a switch, or takes a number, or takes a text.
_SWITCHES = """
    allow-other background-download basic-remount-check block-cache block-cache-prefetch-on-open cache-on-list
    cpk-enabled disable-compression disable-version-check disable-writeback-cache empty-dir-check foreground hard-limit
    honour-acl ignore-open-flags ignore-sync invalidate-on-sync lazy-write no-symlinks pre-mount-validate read-only
    secure-config set-content-type streaming sync-to-flush upload-modified-only use-adls use-attr-cache use-https
    virtual-directory
"""
_NUMBERS = """
    attr-cache-timeout attr-timeout block-cache-disk-size block-cache-disk-timeout block-cache-parallelism
    block-cache-pool-size block-cache-prefetch cache-poll-timeout-msec cache-size-mb cancel-list-on-mount-seconds
    entry-timeout file-cache-timeout file-cache-timeout-in-seconds high-disk-threshold low-disk-threshold
    max-concurrency max-eviction max-retry max-retry-interval-in-seconds negative-timeout retry-delay-factor
"""
_TEXTS = """
    block-cache-block-size block-cache-path ca-cert-file config-file container-name debug-libcurl default-working-dir
    file-cache-policy http-proxy https-proxy log-file-path log-level log-type passphrase subdirectory telemetry tmp-path
    wait-for-mount
"""
# Release 2.3 refuses the newer flags, which release 2.5 takes.
_NEWER_SWITCHES = """
    block-cache-strong-consistency cleanup-on-start disable-kernel-cache log-compress log-goroutine-id preload
    preserve-acl
"""
_NEWER_NUMBERS = """
    attr-cache-max-size-mb cap-iops cap-mbps-read kernel-list-cache-timeout list-cache-timeout pool-size workers
"""
_NEWER_TEXTS = "filter"
_TRUTH = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


class RefusedOption(Exception):
    """blobfuse would exit with this message."""


@dataclass(frozen=True)
class Caching:
    """How many seconds a node goes on believing what it has seen of a blob."""

    content: float
    """This is how long it reads the old content of a blob that has changed."""
    presence: float
    """This is how long it still finds a blob that has been deleted."""
    absence: float
    """This is how long it misses a new blob that it had looked for in vain."""

    @property
    def is_off(self) -> bool:
        return not (self.content or self.presence or self.absence)


@dataclass(frozen=True)
class Blobfuse:
    """How one blob mount behaves, given its options."""

    is_read_only: bool
    is_open_to_all: bool
    """Every user of the node may use the mount, and not only the one who mounted it."""
    needs_empty_cache_folder: bool
    caching: Caching

    @classmethod
    def started_with(cls, options: str, *, is_old: bool) -> "Blobfuse":
        """Returns how blobfuse behaves when it is started with these options, or raises `RefusedOption`.

        It acts as release 2.3 if `is_old`, and otherwise as release 2.5.
        """
        given = _Options(options, is_old=is_old)
        if given.is_on("direct_io") and "disable-kernel-cache" in given.switches:
            raise RefusedOption("direct-io and disable-kernel-cache cannot be enabled together")
        accepts_non_empty_folder = given.is_on("cleanup-on-start") or not given.switches.get("empty-dir-check", True)
        return cls(
            is_read_only=given.is_on("ro", "read-only", "preload"),
            is_open_to_all=given.is_on("allow_other", "allow-other"),
            needs_empty_cache_folder=given.has_file_cache and not accepts_non_empty_folder,
            caching=_caching(given, is_old=is_old),
        )


class _Options:
    """The parsed options of one mount."""

    def __init__(self, text: str, *, is_old: bool) -> None:
        self.switches: dict[str, bool] = {}
        self._numbers: dict[str, int] = {}
        self._switch_names = _SWITCHES.split()
        self._number_names = _NUMBERS.split()
        self._text_names = _TEXTS.split()
        if not is_old:
            self._switch_names += _NEWER_SWITCHES.split()
            self._number_names += _NEWER_NUMBERS.split()
            self._text_names += _NEWER_TEXTS.split()
        # Batch's script leaves the options unquoted, so the shell splits them at spaces.
        words = text.split()
        while words:
            word = words.pop(0)
            if word == "-o":
                self._read_fuse_options(words.pop(0) if words else "")
            elif word.startswith("--"):
                self._read_flag(word, words)
            else:
                # The command's one argument is the mount's path, which Batch has given already.
                raise RefusedOption(f"accepts 1 arg(s), received {word} too")

    def is_on(self, *names: str) -> bool:
        return any(self.switches.get(name) for name in names)

    def seconds(self, *names: str) -> int:
        """Returns the value of the first of these options that is given, or else blobfuse's default."""
        for name in names:
            if name in self._numbers:
                return self._numbers[name]
        return _DEFAULT_SECONDS

    @property
    def has_file_cache(self) -> bool:
        return not self.is_on("block-cache", "streaming", "preload")

    def _read_fuse_options(self, text: str) -> None:
        """Reads the list that follows `-o`. It has options of FUSE, and may also have flags of blobfuse."""
        for option in text.split(","):
            name, _, value = option.partition("=")
            if option.startswith("--"):
                self._read_flag(option, [])
            elif name in _FUSE_SWITCHES and value in ("", "true"):
                self.switches[name] = True
            elif name in _FUSE_NUMBERS and value.isdecimal():
                self._numbers[name] = int(value)
            elif option and not _IGNORED_FUSE_OPTIONS.match(option):
                raise RefusedOption(f"invalid FUSE option: {option}")

    def _read_flag(self, word: str, following: list[str]) -> None:
        """Reads one flag of the form `--name`.

        A flag that needs a value, and has none after `=`, takes the first of the following words.
        """
        name, has_value, value = word.removeprefix("--").partition("=")
        if name in self._switch_names:
            if has_value and value.lower() not in _TRUTH:
                raise RefusedOption(f"invalid argument for --{name}: {value}")
            self.switches[name] = _TRUTH[value.lower()] if has_value else True
            return
        if name not in self._number_names and name not in self._text_names:
            raise RefusedOption(f"unknown flag: --{name}")
        if not has_value:
            if not following:
                raise RefusedOption(f"flag needs an argument: --{name}")
            value = following.pop(0)
        if name in self._number_names:
            if not re.fullmatch(r"-?\d+", value):
                raise RefusedOption(f"invalid argument for --{name}: {value}")
            self._numbers[name] = int(value)


def _caching(given: _Options, *, is_old: bool) -> Caching:
    """Works out how long a mount with these options shows what is out of date.

    Three caches lie between a task and a blob: the kernel's, and blobfuse's own two for attributes and files.
    """
    # In release 2.3 `direct_io` bypasses only the kernel's cache of content. In release 2.5 it switches off all three.
    if given.is_on("direct_io") and not is_old:
        return Caching(0, 0, 0)

    attribute_cache = 0
    if given.switches.get("use-attr-cache", True):
        attribute_cache = given.seconds("attr-cache-timeout")
    file_cache = 0
    if given.has_file_cache:
        file_cache = given.seconds("file-cache-timeout-in-seconds", "file-cache-timeout")
    if given.is_on("disable-kernel-cache"):
        return Caching(content=max(file_cache, attribute_cache), presence=attribute_cache, absence=attribute_cache)

    kernel_attributes = given.seconds("attr_timeout", "attr-timeout")
    kernel_entries = given.seconds("entry_timeout", "entry-timeout")
    kernel_misses = given.seconds("negative_timeout", "negative-timeout")
    presence = max(attribute_cache, kernel_attributes, kernel_entries)
    absence = max(attribute_cache, kernel_misses)
    # Without `direct_io`, the kernel keeps a file's pages whatever the timeouts are.
    content = max(file_cache, presence) if given.is_on("direct_io") else math.inf
    return Caching(content, presence, absence)
