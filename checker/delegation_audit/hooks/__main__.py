from delegation_audit.hooks.main import main

main()
