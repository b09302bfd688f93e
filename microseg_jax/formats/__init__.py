"""Files to arrays: image formats, masks, and the intensity rule."""
