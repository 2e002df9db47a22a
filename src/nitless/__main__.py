from nitless.cli.main import main

main()
