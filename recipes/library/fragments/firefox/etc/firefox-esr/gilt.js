// Defaults, not locks, so that a task can still change them in the settings.

// Firefox's own start page shows news and adverts, which differ from run to run.
pref('browser.startup.page', 0);
pref('browser.newtabpage.enabled', false);

// A machine that was killed looks like a crash.
pref('browser.sessionstore.resume_from_crash', false);
pref('toolkit.startup.max_resumed_crashes', -1);

// A golden may be months old, and Firefox offers to refresh a profile that it has not seen for a while.
pref('browser.disableResetPrompt', true);

// Bars and pop-ups. The first shows wherever user namespaces are refused, as under Docker.
pref('security.sandbox.warn_unprivileged_namespaces', false);
pref('network.captive-portal-service.enabled', false);
pref('browser.startup.couldRestoreSession.count', -1);
pref('browser.translations.automaticallyPopup', false);
pref('browser.aboutConfig.showWarning', false);
