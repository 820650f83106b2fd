from abo.cli import main

main()
