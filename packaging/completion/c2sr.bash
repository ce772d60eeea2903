# Completion of c2sr for bash. `c2sr integrate` installs it.
_c2sr() {
  local words=() word kind help typed=${COMP_WORDS[COMP_CWORD]}
  # Bash cuts --option=value into three words.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [[ $word == = ]] || words+=("$word"); done
  [[ $typed != = ]] || typed=
  COMPREPLY=()
  while IFS=$'\t' read -r kind word help; do
    case $kind in
      word) printf -v word %q "$word" && COMPREPLY+=("$word") ;;
      file) compopt -o default ;;
      dir) compopt -o dirnames ;;
      command)
        compopt -o default -o filenames
        [[ $typed == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$typed")
        ;;
    esac
  done < <("${1/#\~\//$HOME/}" --complete "${words[@]}" "$typed" 2>/dev/null)
}
complete -F _c2sr c2sr
