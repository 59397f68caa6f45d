from panopticeval.cli import main

main()
