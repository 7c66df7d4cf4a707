"""What an image's noise is like, judged from the image alone."""
