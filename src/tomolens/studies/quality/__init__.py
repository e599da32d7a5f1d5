"""What a denoiser or upscaler does to noise, resolution and lesions."""
