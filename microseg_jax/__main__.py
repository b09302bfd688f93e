from microseg_jax.main import main

main()
