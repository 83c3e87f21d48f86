# Installs the formulae and casks in the arguments. The first use installs Homebrew, which brings Apple's developer tools.
export NONINTERACTIVE=1 HOMEBREW_NO_ANALYTICS=1 HOMEBREW_NO_ENV_HINTS=1
if [ ! -x /opt/homebrew/bin/brew ]; then
  installer=$(/usr/bin/curl -fsSL --retry 3 https://raw.githubusercontent.com/Homebrew/install/HEAD/install.sh)
  /bin/bash -c "$installer"
fi
/opt/homebrew/bin/brew install "$@"
# The downloads would be in every copy of the image.
/opt/homebrew/bin/brew cleanup --prune=all
