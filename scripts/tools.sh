# Installs what the tests and the demo need, into .tools/ where it can. Sourced from the repository's root.

tools=$PWD/.tools
modules=$PWD/tests/hosts/node_modules
mac_target=aarch64-apple-darwin

fail() {
  echo "$0: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

conda_install() { # FOLDER PACKAGE...
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

node_is_new_enough() {
  has node && node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a > 22 || (a === 22 && b >= 19) ? 0 : 1)'
}

need_node() {
  node_is_new_enough && return
  if [[ ! -x $tools/node/bin/node ]]; then
    has micromamba || fail "install Node 22.19 or newer, or micromamba, which can fetch it"
    conda_install "$tools/node" 'nodejs>=22.19,<23'
  fi
  PATH=$tools/node/bin:$PATH
}

need_hosts() {
  need_node
  if ! cmp -s tests/hosts/package-lock.json "$modules/.installed-lock"; then
    (cd tests/hosts && npm ci --loglevel=error)
    cp tests/hosts/package-lock.json "$modules/.installed-lock"
  fi
  # The plugins in hosts/ find their hosts' types through this link.
  [[ -e node_modules ]] || ln -s tests/hosts/node_modules node_modules
}

need_system_packages() { # [PROGRAM:PACKAGE]...
  local pair missing=()
  for pair in tmux:tmux zsh:zsh python3:python3 git:git curl:curl pgrep:procps bwrap:bubblewrap socat:socat \
    screen:screen ssh-agent:openssh-client "$@"; do
    # The tests clear PATH, so a copy in the user's own folders does not count.
    PATH=/usr/local/bin:/usr/bin:/bin has "${pair%:*}" || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  { ((EUID == 0)) && has apt-get; } || fail "install these packages first: ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_pueue() {
  has pueued && return
  if [[ ! -x $tools/pueue/bin/pueued ]]; then
    has micromamba || fail "install pueue, or micromamba, which can fetch it"
    conda_install "$tools/pueue" pueue
  fi
  PATH=$PATH:$tools/pueue/bin
}

need_mac_target() {
  [[ -d $(rustc --print target-libdir --target $mac_target) ]] && return
  if has micromamba; then
    # conda-forge has no macOS library for Rust 1.95, so a matching compiler comes with it.
    [[ -x $tools/rust-mac/bin/cargo ]] || conda_install "$tools/rust-mac" rust=1.96.0 rust-std-$mac_target=1.96.0
    PATH=$tools/rust-mac/bin:$PATH
  else
    rustup target add $mac_target
  fi
}
