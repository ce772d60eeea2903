# Job control, traps, descriptors and errors in bash.
set -m
trap 'echo caught USR1' USR1
trap 'echo leaving' EXIT
kill -USR1 $$
perl -e 'kill STOP => $$; sleep 600' &
until [[ $(jobs -s) ]]; do sleep 0.01; done 2>/dev/null
echo stopped
bg >/dev/null 2>&1
{ kill -TERM %1; wait -f $!; } 2>/dev/null
echo "job $?"
set +m

yes | head -n 1
echo "pipeline ${PIPESTATUS[*]}"
coproc { read -r word; echo "${word^^}"; read -r; }
echo quiet >&"${COPROC[1]}"
read -r -u "${COPROC[0]}" answer
echo >&"${COPROC[1]}"
wait
exec 7>result 200<<<"here"
echo "$answer $(cat <&200) $(cat <(echo substituted))" >&7
ls /proc/self/fd
{ (ulimit -c 0; exec sh -c 'kill -SEGV $$'); } 2>/dev/null
echo "crash $?"
{ (ulimit -c 0; exec sh -c 'kill -SYS $$'); } 2>/dev/null
echo "bad call $?"
(trap '' HUP SYS; bash -c 'trap -p')
read -r -t 0.05 <> <(:)
echo "timeout $?"
cat missing; ./result; echo x >/dev/full; echo x >&9
env | sort
env -i /usr/bin/env
exit 3
