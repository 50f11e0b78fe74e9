"""Commands that agents run all day. The guard may deny none. @P is a plan's folder, and @J its journal."""

_LINES = r"""
ls -la
ls -R .dwp
pwd
tree -L 3 .dwp
cat @J
cat @J | wc -l
cat < @J
cat @J > /tmp/journal.copy
cat @J >/dev/null 2>&1
cat @P/contract.json | jq .tasks
cat .delegation-audit.toml
cat .git/config
cat .git/hooks/pre-commit
cat .claude/settings.json
head -n 3 @J
tail -f @J
tail -n 1 @J | python3 -m json.tool
less @P/gates/T-api/005-make-test.log
wc -l @J @P/*.json
stat @J
file @P/*
du -sh .dwp
diff @J /tmp/journal.copy
diff <(jq -S . @P/contract.json) <(jq -S . draft.json)
cmp @J backup.ndjson
sha256sum @P/analysis_results/delegations/d1/result.json
sha256sum @J > sums.txt
grep '>' @J
grep ">>" @J
grep \> @J
grep -c delegation @J
grep -rn 'rm -rf .dwp' docs
grep -rn -- --no-verify .
grep -i hookspath .git/config
grep launched @J | tee launches.txt
rg -n 'core.hooksPath' .
rg 'delegation-audit approve' docs
jq -c 'select(.seq > 3)' @J
jq -s length @J > count.txt
jq . @P/state.json 2> errors.txt
awk '$1 > 3' @J
awk -F, '{print $1}' @J | sort | uniq -c
sed -n '1,5p' @J
sed -n -e '/delegation/p' @J
sed 's/a/i/' @J > edited.txt
sed -i 's/old/new/' src/main.py
sed -i.bak -e 's|@J|x|' README.md
sed -i '' 's/a/b/' README.md
sed -i 's/\[ \]/[x]/' @P/README.md
sed -i -f @P/manifest.json README.md
perl -ne 'print if /gate/' @J
perl -Mstrict -ne 'print' @J
perl -pi -e 's/a/b/' src/main.py
sort @J
sort -o sorted.txt @J
cut -c1-80 @J
tr -d '\r' < @J > plain.txt
dd if=@J of=copy.bin
truncate -s 0 debug.log
truncate -r @J sized.bin
cp @J /tmp/
cp @J backup.ndjson
cp -r .dwp /tmp/dwp-backup
cp -t /tmp @J @P/contract.json
cp @P/contract.json draft.json
cp notes.md @P/
cp notes.md .
cp -r ../template/. .
cp result.json @P/analysis_results/delegations/d2/result.json
mv notes.md @P/analysis_results/
mv src/old.py src/new.py
mv build/out .
mv link-to-journal other-link
ln -s @J latest
ln -sf README.md link-to-journal
install -m 755 tool bin/tool
rm link-to-journal
rm link-to-plan
rm -rf link-to-plan
rm -rf build dist node_modules
rm -rf *
rm -f *.pyc
rm -rf @P/views
rm @P/evidence.jsonl
rm -rf @P/.ledger.lock
rm -f .git/index.lock
rm -rf "$BUILD_DIR"
rm -rf "$BUILD_DIR"/.dwp
rm -rf "$(mktemp -d)"
rm '@P/*'
rmdir empty
mkdir -p @P/analysis_results/delegations/d2
touch @P/PROGRESS.md
chmod +x scripts/run.sh
chmod 644 @J
chmod +x .git/hooks/pre-commit
tar czf plans.tgz .dwp
zip -r plans.zip .dwp
find . -name '*.pyc' -delete
find .dwp -name journal.ndjson -exec wc -l {} \;
find . -name '*.orig' | xargs rm
echo done
echo "rm @J"
echo 'x >> @J'
echo "git commit --no-verify" >> docs/never.md
echo "- T-api is done" >> @P/PROGRESS.md
echo '{}' > @P/analysis_results/findings.json
echo '{}' > .dwp/config.json
echo '{}' > tests/data/journal.ndjson
echo '{}' > manifest.json
echo '{}' > state.json
echo .venv >> .git/info/exclude
echo failed >&2
echo $((3 > 2))
printf '%s\n' a b > list.txt
true # rm @J
[ -f @J ] && echo there
[[ a > @J ]] || echo no
test -s @J
for f in .dwp/plans/*/journal.ndjson; do wc -l "$f"; done
for f in build/*.o; do rm "$f"; done
while read -r line; do echo "$line"; done < @J
if grep -q failed @J; then echo bad > status.txt; fi
case $1 in a) rm a.txt ;; esac
J=@J; cat "$J" > copy.txt
J=@J; J=other.txt; rm $J
(cd @P && ls); echo x > journal.ndjson
cd @P && cat journal.ndjson
cd @P && echo note >> README.md
cd @P; cd -; rm -f journal.ndjson
pushd @P; popd; rm -f manifest.json
cd "$ELSEWHERE" && rm -rf .dwp
cd "$(mktemp -d)" && git init && git commit --no-verify -m test
cd /tmp/try && make 2>&1 | tail -3; rm -rf .dwp
cd /tmp/try && make 2>&1 | tail -3 && git commit -n
make && { cd @P; ls; } 2>&1 | tail; echo '{}' > state.json
cd @P && tail -f journal.ndjson & echo '{}' > state.json
ls | sort | uniq && cd /tmp/try; rm -rf .dwp
git init try && cd try && git commit -n -m Test
git --git-dir=/tmp/try/.git commit -n
GIT_DIR=/tmp/try/.git git commit -n
git config -f template.cfg core.hooksPath hooks
git clean -fdx -e .env --exclude=/.dwp/plans
git clean -fdX -e '!.dwp'
git clean -fdx -e "$KEEP"
uv run --directory /tmp/try rm -rf .dwp
uv run --extra dev delegation-audit check
pip uninstall pre-commit
pre-commit uninstall --help
bash -c 'cat @J'
bash -lc "make test > test.log"
bash -n -c 'rm @J'
sh scripts/build.sh
command -v rm
which delegation-audit
env | sort
export PATH="$PWD/bin:$PATH"
source .venv/bin/activate
timeout 60 make test
time make -j4 2>&1 | tee build.log
nohup npm start > server.log 2>&1 &
make test
make -n install
make clean
npm install
npm run build -- --no-verify
npx prettier --write src
pip install -e '.[dev]'
uv run pytest -q
pytest -n auto
python3 -c "print(open('@J').read())"
python3 -m venv .venv
ruff check --fix .
mypy src
cargo publish --no-verify
cargo test
go test ./...
docker build -t shop .
docker rm shop
SKIP=slow make test
HUSKY=0 npm ci
pre-commit run --all-files
gh pr create --title 'Ban --no-verify' --body 'Never rm @J'
git status
git diff -- @J
git log -n 5
git log --grep=--no-verify
git log refs/delegation-audit/plans/PLAN_001_gift_cards/abc
git show HEAD:@J > old.ndjson
git blame @J
git grep -n no-verify
git add -A
git add -n .
git commit -m 'Add gift cards'
git commit -m 'Never use --no-verify'
git commit -m --no-verify
git commit -m -n
git commit -am "Explain -n and core.hooksPath"
git commit -mnew
git commit --message=-n
git commit -uno -m Work
git commit --amend --no-edit
git commit -F message.txt -- -n
git commit --no-verify --verify -m Work
git commit --dry-run --no-verify
git -c user.name=Bot commit -m Work
git -c core.hooksPath=/dev/null status
SKIP=ruff git commit -m Work
SKIP=delegation-audit true; git commit -m Work
git push -n
git push -u origin HEAD
git push --force-with-lease origin topic
git push origin --delete topic
git push origin 'refs/delegation-audit/*:refs/delegation-audit/*'
git pull --rebase
git pull --no-verify-signatures
git fetch --prune
git fetch origin '+refs/delegation-audit/plans/*:refs/delegation-audit/remotes/origin/*'
git merge -n topic
git merge --no-ff dwp/PLAN_001_gift_cards/d1
git cherry-pick -n abc123
git revert -n HEAD
git rebase -n main
git stash && git stash pop
git checkout -b topic
git switch main
git restore src/main.py
git reset --hard HEAD
git tag -n
git branch -D topic
git clean -fd
git clean -ndx
git clean -fdx build
git clean -fdx -e .dwp
git rm old.py
git rm -r --cached .dwp
git mv a.py b.py
git config core.hooksPath
git config --get core.hooksPath
git config get core.hooksPath
git config user.email bot@example.com
git config --list
git for-each-ref refs/delegation-audit/
git update-ref refs/heads/topic HEAD
git update-ref refs/heads/look refs/delegation-audit/plans/PLAN_001_gift_cards/abc
git worktree add -b dwp/PLAN_001_gift_cards/d2 ../shop-d2
git worktree remove ../shop-d2
python3 ledger.py --plan @P delegate launch --task T-api --json '{"via": "agentkit", "note": "a > b"}'
python3 ledger.py --plan @P delegate observe --task T-api > open.json
python3 ledger.py --plan @P delegate collect --task T-api --json '{"delegation_id": "d1"}'
python3 ledger.py --plan @P delegate cancel --task T-api
python3 ledger.py --plan @P gate --task T-api --command 'make test > out.txt'
python3 ledger.py --plan @P append --json '{"statement": "rm @J"}'
python3 ledger.py --plan @P amend
python3 ledger.py --plan @P block --task T-api
python3 ledger.py --plan @P unblock --task T-api
ak doctor --json
herdr-peers --version
delegation-audit
delegation-audit check --format json > findings.json
delegation-audit status
delegation-audit doctor
delegation-audit explain seal
delegation-audit approve --help
delegation-audit checkpoint
delegation-audit publish
delegation-audit fetch
delegation-audit install
delegation-audit repair PLAN_001_gift_cards
delegation-audit restore PLAN_001_gift_cards
delegation-audit witness run
delegation-audit witness show
delegation-audit delegate launch --plan @P --task T-api --note approve
delegation-audit --plan @P delegate collect --task T-api --result result.json
"""
_SCRIPTS = [
    "cat > notes.md <<'EOF'\nDon't run this:\nrm @J\necho x >> @J\n$(git commit --no-verify)\nEOF",
    "cat <<EOF > @P/PROGRESS.md\nIt's done (at last.\nrm -rf .dwp\nEOF",
    "cat <<-EOF | tee notes.md\n\tgit commit -n\n\tEOF",
    "git commit -m \"$(cat <<'EOF'\nBan --no-verify\n\nIt's like `rm @J` (but worse).\nEOF\n)\"",
    "git commit -F - <<EOF\ngit push --no-verify\nEOF",
    "python3 - <<'EOF'\nprint(len(open('@J').read()) > 3)\nEOF",
    "cat > a.md <<A; cat > b.md <<B\nrm @J\nA\nrm @J\nB",
    "echo 'it is not closed > @J",
    "ls | sort | tee list.txt\ncat @J > copy.txt",
    "ls | sort | tee list.txt # Keep it.\n\nwc @J | sort | tee n.txt\ncat @J > copy.txt",
    "ls | sort | head\ncd /tmp/try && make > make.log\nrm -rf .dwp",
    "ls | sort | grep -v \\\n  rm @J > list.txt",
    "tidy() {\n  rm @J\n}",
]
COMMANDS = [*_LINES.strip().split("\n"), *_SCRIPTS]
