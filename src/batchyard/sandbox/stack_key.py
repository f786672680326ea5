"""These routes pretend to protect the key with which Pulumi encrypts the secrets of the sandbox's stack.

With a passphrase, every Pulumi command would spend up to a second and a half deriving that key. So the stack uses
Pulumi's `hashivault` provider instead, and these routes answer its two calls. They hide nothing, since the stack has
only throwaway secrets: the key that they "encrypt" comes back as it is.
"""

from aiohttp import web

from batchyard.sandbox.settings import STACK_KEY_NAME


async def _encrypt(request: web.Request) -> web.Response:
    body = await request.json()
    return web.json_response({"data": {"ciphertext": body["plaintext"]}})


async def _decrypt(request: web.Request) -> web.Response:
    body = await request.json()
    return web.json_response({"data": {"plaintext": body["ciphertext"]}})


ROUTES = [
    web.put(f"/v1/transit/encrypt/{STACK_KEY_NAME}", _encrypt),
    web.put(f"/v1/transit/decrypt/{STACK_KEY_NAME}", _decrypt),
]
