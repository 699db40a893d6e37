/* cortex-m-rt includes this file for the names of interrupt handlers. board.rs needs none. */
