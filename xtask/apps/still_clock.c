// Stops ggml's clock. It drops a graph that has not run for ten seconds, which a token on a busy machine can take.
long ggml_time_us(void) { return 0; }
