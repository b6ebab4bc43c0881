class Sites:
    count: int
    noise_size: int
