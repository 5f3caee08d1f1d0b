"""Setting Spark up and starting it; its GPUs, progress and failures."""
