"""From files to tensors: images, audio, arrays, labels, fitting and tiles."""
