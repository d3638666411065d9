# make install, make uninstall and make deb; see docs/install.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/spate
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# Under any other prefix, such as a user's own, nothing is written outside it.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)

# The unit names these paths, and some shells leave a ~ after = as it is.
ifneq ($(filter install uninstall,$(MAKECMDGOALS)),)
ifneq ($(words $(PREFIX)) $(filter /%,$(PREFIX)),1 $(PREFIX))
$(error PREFIX must be an absolute path without spaces, not "$(PREFIX)")
endif
ifneq ($(filter ~%,$(DESTDIR)),)
$(error DESTDIR starts with a ~ that the shell did not expand; write $$HOME)
endif
endif

OPTIONS_FILE = $(SYSCONFDIR)/default/spate
MANUAL := README.md CHANGELOG.md LICENSE $(wildcard docs/*.md docs/*.svg docs/*.png docs/*.json)
MONITORING := $(filter-out %test.yml,$(wildcard deploy/monitoring/*))

# $(call each_file,ACTION) calls ACTION with the mode, source and place of each installed file.
define each_file
$(call $(1),755,$(BUILD)/spated,$(BINDIR)/spated)
$(call $(1),755,$(BUILD)/spate,$(BINDIR)/spate)
$(call $(1),755,deploy/prepare-nic,$(SBINDIR)/spate-prepare-nic)
$(call $(1),644,deploy/systemd/spated.service,$(UNITDIR)/spated.service)
$(call $(1),644,deploy/systemd/spate.sysusers,$(PREFIX)/lib/sysusers.d/spate.conf)
$(call $(1),644,deploy/completion/spate.bash,$(DATADIR)/bash-completion/completions/spate)
$(call $(1),644,deploy/completion/_spate,$(ZSHDIR)/_spate)
$(foreach page,$(MAN_PAGES),
$(call $(1),644,$(page),$(MANDIR)/man$(subst .,,$(suffix $(page)))/$(notdir $(page))))
$(foreach file,$(MONITORING),
$(call $(1),644,$(file),$(DATADIR)/spate/monitoring/$(notdir $(file))))
$(foreach file,$(MANUAL),
$(call $(1),644,$(file),$(DOCDIR)/$(file)))
endef
install_file = install -D -m $(1) $(2) "$(DESTDIR)$(3)"
remove_file = rm -f "$(DESTDIR)$(3)"

.PHONY: install uninstall deb

install: all man
	$(call each_file,install_file)
	sed -i -e 's|/usr/bin/spate|$(BINDIR)/spate|g' -e 's|/etc/default/spate|$(OPTIONS_FILE)|g' \
		"$(DESTDIR)$(UNITDIR)/spated.service"
	test -e "$(DESTDIR)$(OPTIONS_FILE)" || \
		$(call install_file,644,deploy/systemd/spate.default,$(OPTIONS_FILE))

# The home stays, and so do options that were changed.
uninstall:
	$(call each_file,remove_file)
	! cmp -s deploy/systemd/spate.default "$(DESTDIR)$(OPTIONS_FILE)" || rm "$(DESTDIR)$(OPTIONS_FILE)"
	for folder in "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(DATADIR)/spate"; do \
		test ! -d "$$folder" || find "$$folder" -type d -empty -delete; done

# debhelper works in a folder of its own, and puts the package beside that.
deb: all man
	rm -rf $(BUILD)/deb
	mkdir $(BUILD)/deb
	cp -R deploy/debian $(BUILD)/deb/
	cd $(BUILD)/deb && MAKEFLAGS= SPATE_SOURCE="$(CURDIR)" SPATE_BUILD="$(BUILD)" \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean
