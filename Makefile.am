ACLOCAL_AMFLAGS = -I m4

# Programs find each other by relative paths, so an installed tree works wherever it is put.
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')
SBIN_TO_HELPERS := $(call relative,$(sbindir),$(pkglibexecdir))
BIN_TO_MODULES := $(call relative,$(bindir),$(pkglibdir))

AM_CPPFLAGS = -include config.h -I$(srcdir) -idirafter $(srcdir)/client/lib \
	-DSYSCONFDIR='"$(sysconfdir)"' \
	-DSBIN_TO_HELPERS='"$(SBIN_TO_HELPERS)"' -DBIN_TO_MODULES='"$(BIN_TO_MODULES)"' \
	$(JSON_C_CFLAGS) $(UV_CFLAGS) $(SYSTEMD_CFLAGS) $(SMARTCOLS_CFLAGS) \
	$(OPENCL_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c23 -pthread -fvisibility=hidden -ffunction-sections -fdata-sections \
	-fstack-protector-strong -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wundef -Wvla -Wwrite-strings $(WERROR)
AM_LDFLAGS = -Wl,--as-needed -Wl,--gc-sections -Wl,-z,relro -Wl,-z,now

# Fills in the installation's directories: $(SUBSTITUTE) in a rule that makes X from X.in.
SUBSTITUTE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) \
	-e 's|@bindir[@]|$(bindir)|g' -e 's|@sbindir[@]|$(sbindir)|g' \
	-e 's|@libdir[@]|$(libdir)|g' -e 's|@includedir[@]|$(includedir)|g' \
	-e 's|@pkglibdir[@]|$(pkglibdir)|g' -e 's|@pkglibexecdir[@]|$(pkglibexecdir)|g' \
	-e 's|@pkgdatadir[@]|$(pkgdatadir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@prefix[@]|$(prefix)|g' -e 's|@VERSION[@]|$(VERSION)|g' $< > $@

bin_PROGRAMS =
sbin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
dist_man_MANS =
CLEANFILES =
EXTRA_DIST = .ci/run .clang-format .clang-tidy tests/.clang-tidy .flake8 CHANGELOG.md LICENSE README.md dev \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/docs/*.md))
# cmocka programs, which the test suite runs.
unit_tests =

include proto/local.am
include daemon/local.am
include daemon/config/local.am
include daemon/helpers/local.am
include client/lib/local.am
include client/ctl/local.am
include client/enforce/budget/local.am
include client/enforce/cuda/local.am
include etc/local.am
include systemd/local.am
include tests/local.am

if HAVE_CMOCKA
check_PROGRAMS += $(unit_tests)
endif

# `make tidy/daemon/main.c` checks one file with the flags that it is built with.
tidy/%:
	$(AM_V_at)clang-tidy-22 --quiet $(srcdir)/$* -- -std=c23 -I. $(AM_CPPFLAGS) -fno-caret-diagnostics
