"""The model that needs no key and no server: llama.cpp, run as a guarded child."""
