# Codex's zsh reads this through ZDOTDIR before each command, after Codex's rules have passed it.

# Codex's outer script restores a snapshot and then starts the command's own shell, which comes back here.
[[ ${ZSH_EXECUTION_STRING-} == __CODEX_SNAPSHOT* ]] && return

__tend=$ZDOTDIR/../bin/tend
if [[ -n ${TEND_USER_ZDOTDIR-} ]]; then ZDOTDIR=$TEND_USER_ZDOTDIR; else unset ZDOTDIR; fi
if [[ -n ${ZSH_EXECUTION_STRING-} && -x $__tend ]]; then
  __tend_kind=plain
  [[ -o login ]] && __tend_kind=login
  exec "$__tend" __codex-shell $__tend_kind "${__tend%/*}" "$ZSH_ARGZERO" "$ZSH_EXECUTION_STRING"
fi
unset __tend
if [[ -r ${ZDOTDIR:-$HOME}/.zshenv ]]; then source "${ZDOTDIR:-$HOME}/.zshenv"; fi
