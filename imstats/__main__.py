from imstats.cli import main

main()
