# Commits, a hook, a conflict, packing and a clone over pipes.
export GIT_AUTHOR_DATE='2020-01-01 00:00Z' GIT_COMMITTER_DATE='2020-01-01 00:00Z' GIT_CONFIG_NOSYSTEM=1
git config --global user.name tester
git config --global user.email tester@example.test
git init -q -b main origin
cd origin
printf '#!/bin/sh\nls /proc/self/fd; ! grep -q forbidden file' > .git/hooks/pre-commit
chmod +x .git/hooks/pre-commit
seq 2000 > file; git add file; git commit -m first
git checkout -b side; echo side >> file; git commit -am side
git checkout main; echo main >> file; git commit -am main
git merge side; echo "merge $?"; git merge --abort
echo forbidden >> file; git commit -am refused; echo "hook $?"
git -c pack.threads=2 gc -q
git clone -q --no-local . ../copy
cd ../copy
git fsck; git log --all --format='%H %s' | sort
git show missing
