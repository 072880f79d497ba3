/* The oldest API that has all we need, so that one source builds against libfuse 3.10 to 3.18. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#define LIBFUSE_AT_LEAST(minor) (FUSE_MAJOR_VERSION > 3 || FUSE_MINOR_VERSION >= (minor))
