# Completion of c2sr for fish. `c2sr integrate` installs it.
function __c2sr_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l option (string match -r -- '^--[^=]+=' $typed)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    for line in ($program --complete $words[2..] "$typed" 2>/dev/null)
        set -l fields (string split \t -- $line)
        switch $fields[1]
            case word
                printf '%s%s\t%s\n' "$option" $fields[2] $fields[3]
            case file
                # Fish's own completion, as for a command that it does not know.
                complete -C "__c2sr_unknown $typed"
            case dir
                __fish_complete_directories "$typed"
            case command
                complete -C "$typed"
        end
    end
end
complete --command c2sr --no-files --arguments '(__c2sr_complete)'
