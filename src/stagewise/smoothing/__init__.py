"""The search for bandwidths and rounds, and the numerical steps of smoothing, densities and denoising."""
