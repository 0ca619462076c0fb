from intarsia_gateway.cli.main import main

main()
