from ferrule.cli import main

main()
