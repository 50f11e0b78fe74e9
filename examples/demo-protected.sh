# The second half of demo.sh, which sources it: a main branch that takes nothing on an agent's word.
witness() { sh "$examples/witness-job.sh" "$1" "$scratch/store.git" "$2" "$scratch/statement.json" ${3:+"$3"}; }
for role in lead ci; do ssh-keygen -q -t ed25519 -N '' -C '' -f "$scratch/$role"; done

# The demo runs only its own checks, so it can do without a sandbox.
isolation=sandbox
cannot_isolate=$(cd "$scratch/shop" && delegation-audit doctor | sed -n 's/.*\(this machine cannot isolate\)/\1/p')
if [ -n "$cannot_isolate" ]; then
    isolation=none
    title "The witness's checks below are NOT isolated, and the policy says so: $cannot_isolate."
fi

git init -q --bare "$scratch/store.git"
git init -q "$scratch/store"
cd "$scratch/store"
git remote add origin ../store.git
cat >.delegation-audit.toml <<POLICY
[approvals]
allowed_signers = ["lead@example.com $(cat ../lead.pub)"]
[witness]
allowed_signers = ["ci@example.com $(cat ../ci.pub)"]
isolation = "$isolation"
[protect]
refs = ["refs/heads/main"]
POLICY
printf '.dwp/*\n' >.gitignore
printf 'test:\n\t@grep -q "LIMIT = [0-9]" src/api/cards.py\n\t@test ! -e src/web || grep -q LIMIT src/web/cards.js\n' >Makefile
git add .
git commit -qm "Protect main"
git push -q origin main
delegation-audit install --server --policy .delegation-audit.toml ../store.git >/dev/null
mkdir -p .dwp/plans src/api
cp -R "$examples/PLAN_001_gift_cards" .dwp/plans/

title "Main is now protected. The plan's approval is only a typed line. The agent relaxes its own policy, but not the server's."
git checkout -q -b api
echo 'LIMIT = 500' >src/api/cards.py
git add .
git commit -qm "Limit gift cards in the API"
git push -q origin api
echo 'version = 1' >../lax.toml
is_stopped delegation-audit publish --policy ../lax.toml
is_stopped git push -q origin api:main

title "A person reads the contract and signs it. The agent submits the task. CI runs its checks, and signs. It lands."
git config delegationAudit.approvalKey "$scratch/lead"
passes delegation-audit approve PLAN_001_gift_cards --yes
git config --unset delegationAudit.approvalKey
passes delegation-audit submit
git push -q origin api
passes witness run api
passes witness sign api "$scratch/ci"
passes git push -q origin api:main

title "The task has landed, and a task lands once. The agent puts more work into its surface, and names it again by hand."
git checkout -q -b more
echo 'LIMIT = 500000' >src/api/cards.py
cp .delegation-audit/submissions/*/*.json "$scratch/again.json"
mv "$scratch/again.json" .delegation-audit/submissions/
git add .
git commit -qm "Raise the limit"
is_stopped git push -q origin more:main

title "An honest follow-up stops too, and asks a person. They read the one path in question, and say yes. It lands."
git checkout -q -b fix api
echo 'LIMIT = 250' >src/api/cards.py
git commit -qam "Halve the limit"
is_stopped delegation-audit land
git config delegationAudit.approvalKey "$scratch/lead"
passes delegation-audit approve --list
passes delegation-audit approve --change fix --yes
git config --unset delegationAudit.approvalKey
passes delegation-audit land

title "An agent types a gate run and its log for broken code. Replay cannot tell, but the witness runs the check."
git checkout -q -b web fix
mkdir src/web $plan/gates/T-web
echo '// to do' >src/web/cards.js
git add .
git commit -qm "Show gift cards"
cp $plan/gates/T-api/007-make-test.log $plan/gates/T-web/009-make-test.log
time=$(tail -n 1 $plan/journal.ndjson | sed 's/.*\("ts":"[^"]*"\).*/\1/')
sed -n "7{s/-api/-web/g; s/007-/009-/; s/\"seq\":7/\"seq\":9/; s/\"ts\":\"[^\"]*\"/$time/; p;}" $plan/journal.ndjson >"$scratch/line"
append
passes delegation-audit submit
git push -q origin web
is_stopped witness run web
is_stopped git push -q origin web:main

title "Main has only what was approved and witnessed, or signed."
passes git --no-pager --git-dir=../store.git log --format=%s main
