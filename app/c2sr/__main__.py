from c2sr.cli import main

main()
