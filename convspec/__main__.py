from convspec.cli import main

raise SystemExit(main())
