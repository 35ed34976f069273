from vercel_eval.cli.main import main

main()
