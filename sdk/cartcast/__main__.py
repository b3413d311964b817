from cartcast.cli import main

main()
