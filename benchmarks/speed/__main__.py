from benchmarks.speed.table import main

main()
