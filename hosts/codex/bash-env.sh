# Codex's bash reads this through BASH_ENV before each command, after Codex's rules have passed it.

# Codex's outer script restores a snapshot and then starts the command's own shell, which comes back here.
case ${BASH_EXECUTION_STRING-} in __CODEX_SNAPSHOT*) return ;; esac

__tend=${BASH_ENV%/*}/../bin/tend
if [ -n "${TEND_USER_BASH_ENV-}" ]; then BASH_ENV=$TEND_USER_BASH_ENV; else unset BASH_ENV; fi
if [ -n "${BASH_EXECUTION_STRING-}" ] && [ -x "$__tend" ]; then
  __tend_kind=plain
  shopt -q login_shell && __tend_kind=login
  exec "$__tend" __codex-shell $__tend_kind "${__tend%/*}" "$BASH" "$BASH_EXECUTION_STRING"
fi
unset __tend
if [ -r "${BASH_ENV-}" ]; then . "$BASH_ENV"; fi
