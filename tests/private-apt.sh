# Downloads Debian packages without root, for the scripts that unpack them. Those source this file.
#
# shellcheck shell=bash

# Prints the release's name, such as bookworm, or nothing if this is not Debian.
debian_release() {
  (. /etc/os-release && [[ $ID == debian ]] && echo "${VERSION_CODENAME-}") || true
}

# Gives apt a list of these suites and a state of its own, in the current folder. Sets `apt` to the options that use them.
private_apt() {
  local mirror suite
  mkdir -p lists/partial archives/partial
  # The mirror is the one that this machine uses, and apt's other settings, such as a proxy, still hold.
  mirror=$(apt-get --print-uris update | sed -n "s|^'\(.*\)/dists/$1/InRelease'.*|\1|p" | sed -n 1p)
  for suite in "$@"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:-http://deb.debian.org/debian} $suite main"
  done >sources.list
  # The hooks that are cleared here would tell the system's own services of the update, or clean the system's cache.
  cat >apt.conf <<END
#clear APT::Update;
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD";
Dir::Cache::Archives "$PWD/archives";
Debug::NoLocking "true";
Acquire::Retries "3";
APT::Sandbox::User "$(id -un)";
END
  apt=(-c "$PWD/apt.conf")
  apt-get "${apt[@]}" -qq update --error-on=any
}

# Prints the libraries that these packages need, and that this machine lacks or has too old.
missing_libraries() {
  apt-get "${apt[@]}" --simulate --no-install-recommends install "$@" | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }'
}
