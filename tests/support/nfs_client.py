"""NFS clients that need no kernel support: libnfs, and one bare call for reading by handle."""

import contextlib
import ctypes as c
import ctypes.util
import os
import socket
import struct

NFS_PROGRAM, NFS_PORT, AUTH_SYS = 100003, 2049, 1
V3_READ, V4_COMPOUND, V4_PUTFH, V4_READ = 6, 1, 22, 25
STATUS_ACCESS, STATUS_STALE = 13, 70
READ_BYTES = 1 << 20


class Entry(c.Structure):
    _fields_ = (("next", c.c_void_p), ("name", c.c_char_p))


class Handle(c.Structure):
    _fields_ = (("length", c.c_int), ("data", c.c_void_p))


class NfsClient(contextlib.AbstractContextManager):
    def __init__(self, account, address="127.0.0.1", *, export, version):
        self.lib = c.CDLL(ctypes.util.find_library("nfs"))
        self.lib.nfs_init_context.restype = c.c_void_p
        self.lib.nfs_get_error.restype = c.c_char_p
        self.lib.nfs_readdir.restype = c.POINTER(Entry)
        self.lib.nfs_get_fh.restype = c.POINTER(Handle)
        self.context = c.c_void_p(self.lib.nfs_init_context())
        self.buffer = c.create_string_buffer(READ_BYTES)
        self.lib.nfs_set_version(self.context, version)
        self.lib.nfs_set_uid(self.context, account.pw_uid)
        self.lib.nfs_set_gid(self.context, account.pw_gid)
        # NFSv4 takes two connections of one name for a client that restarted.
        self.lib.nfs4_set_client_name(self.context, os.urandom(8).hex().encode())
        self._call("mount", address.encode(), os.fsencode(export))

    def __exit__(self, *_):
        self.lib.nfs_destroy_context(self.context)

    def _call(self, name, *arguments):
        result = getattr(self.lib, f"nfs_{name}")(self.context, *arguments)
        if result < 0:
            raise OSError(-result, (self.lib.nfs_get_error(self.context) or b"").decode(errors="replace"))
        return result

    @contextlib.contextmanager
    def _opened(self, path):
        file = c.c_void_p()
        self._call("open", os.fsencode(f"/{path}"), os.O_RDONLY, c.byref(file))
        yield file
        self._call("close", file)

    def names(self, folder):
        listing, names = c.c_void_p(), []
        self._call("opendir", os.fsencode(f"/{folder}"), c.byref(listing))
        while entry := self.lib.nfs_readdir(self.context, listing):
            names.append(os.fsdecode(entry.contents.name))
        self.lib.nfs_closedir(self.context, listing)
        return [name for name in names if name not in (".", "..")]

    def chunks(self, path):
        """Each is valid until the next."""
        with self._opened(path) as file:
            while length := self._call("read", file, c.c_uint64(READ_BYTES), self.buffer):
                yield memoryview(self.buffer)[:length]

    def read(self, paths):
        return [b"".join(bytes(chunk) for chunk in self.chunks(path)) for path in paths]

    def drain(self, paths):
        for path in paths:
            for _ in self.chunks(path):
                pass

    def create(self, path):
        self._call("mkdir", os.fsencode(f"/{path}"))

    def handle(self, path):
        with self._opened(path) as file:
            handle = self.lib.nfs_get_fh(file).contents
            return c.string_at(handle.data, handle.length)


def words(*values):
    return struct.pack(f">{len(values)}I", *values)


def opaque(data):
    return words(len(data)) + data + bytes(-len(data) % 4)


def call(version, procedure, account, arguments):
    """The results of one call (RFC 5531) on a connection of its own."""
    credentials = words(0) + opaque(b"test") + words(account.pw_uid, account.pw_gid, 0)
    message = words(1, 0, 2, NFS_PROGRAM, version, procedure, AUTH_SYS) + opaque(credentials) + words(0, 0)
    with socket.create_connection(("127.0.0.1", NFS_PORT), 60) as link, link.makefile("rb") as replies:
        link.sendall(words(1 << 31 | len(message + arguments)) + message + arguments)
        reply = replies.read(int.from_bytes(replies.read(4), "big") & ~(1 << 31))
    assert reply[:24] == words(1, 1, 0, 0, 0, 0), f"the call was not accepted: {reply}"
    return reply[24:]


def read_by_handle(version, handle, account, size):
    """The file's first `size` bytes, a multiple of 4, or else the NFS status.

    libnfs cannot use a handle on another connection than the one that found it.
    """
    extent = words(0, 0, size)
    if version == 3:
        results = call(3, V3_READ, account, opaque(handle) + extent)
    else:
        no_state = bytes(16)
        operations = words(2, V4_PUTFH) + opaque(handle) + words(V4_READ) + no_state + extent
        results = call(4, V4_COMPOUND, account, opaque(b"") + words(0) + operations)
    return int.from_bytes(results[:4], "big") or results[-size:]
