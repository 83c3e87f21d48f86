// Defaults, not locks, so that a task can still change them in the settings.

// Without an account, Thunderbird would open its account wizard.
pref('mail.provider.suppress_dialog_on_startup', true);

// Pages and bars about rights, privacy, releases and donations.
pref('mail.rights.override', true);
pref('datareporting.policy.dataSubmissionEnabled', false);
pref('mailnews.start_page.enabled', false);
pref('mailnews.start_page_override.mstone', 'ignore');
pref('mail.inappnotifications.enabled', false);

// A machine that was killed looks like a crash.
pref('toolkit.startup.max_resumed_crashes', -1);

// Started from outside the desktop's session, the window would get two sets of buttons.
pref('mail.tabs.drawInTitlebar', false);
