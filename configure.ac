AC_PREREQ([2.71])
AC_INIT([gpumem], [0.2.0])
AC_CONFIG_SRCDIR([proto/io.gpumem.varlink])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if __GNUC__ < 16 && __clang_major__ < 22
#error too old
#endif
]])], [], [AC_MSG_ERROR([$CC is too old; name GCC 16 or Clang 22, or a later one, in CC])])
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_SED
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static])

PKG_CHECK_MODULES([JSON_C], [json-c >= 0.15])
PKG_CHECK_MODULES([UV], [libuv >= 1.43])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 249])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols])
PKG_CHECK_MODULES([OPENCL], [OpenCL])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing; install uthash-dev])])
AC_DEFINE([CL_TARGET_OPENCL_VERSION], [300], [The OpenCL headers' version.])

# The distribution's Python comes first: it is the one that sees packaged modules.
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

AM_CONDITIONAL([CUDA_SHIM], [test "$host_cpu" = x86_64 || test "$host_cpu" = aarch64])

AC_ARG_ENABLE([werror], AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors]))
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

# A system-wide installation reads /etc, as its manual says.
AS_CASE([$prefix:$sysconfdir],
        [NONE:'${prefix}/etc' | /usr:'${prefix}/etc' | /usr/local:'${prefix}/etc'],
        [sysconfdir=/etc])

AC_ARG_WITH([systemdsystemunitdir],
            AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
                           [systemd units @<:@PREFIX/lib/systemd/system@:>@]),
            [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
