"""Every key, with UR-Net's published recipe as its value. Other configs change what differs.

A key marked * may be "auto": the run then settles it from the data and the machine.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.seed = 0  # Of the initial weights, the batches and the augmentation.
    config.parallel = "jit"  # Or "pmap", for per-device BatchNorm.
    config.activations = "fastest"  # Or float32 or bfloat16. Weights and losses are always float32.
    config.cuda_graphs = True  # On a GPU, launch a step as one graph, convolutions included.

    config.task = "masks"  # * Or "objects", which learns to tell touching ones apart.
    config.loss = "urnet"  # A named objective, a term, or your own term's path.
    config.objective = {}  # Changes to that objective, such as {"mid": {"weight": 0.5}}.

    config.model = {
        "name": "urnet",  # Further keys are fields of this network's class.
        "encoder": "resnet34",  # *
        "pretrained": False,  # * True, a Hugging Face repository, a safetensors file, a saved model, or "bundled".
    }
    config.data = {
        "name": "image_folder",  # Or emds5, emds6, tvmi3k, synthetic, mixture, or a TFDS dataset of your own.
        "path": "",  # --data
        "images": "",  # --images and --masks name the two outright, instead of `path`.
        "masks": "",
        "foreground": "",  # --foreground
        "unlabelled": "",  # --unlabelled
        "channel": None,  # --channel
        "group": "",  # --group
        "near_copies_together": True,  # False lets near-copies, such as a video's frames, fall into different splits.
        "hold_out": True,  # False trains on every image of a folder, and validates on some of the same ones.
        "split_seed": 0,
        "folds": 0,  # Cross-validate: train this many models, so that every image is tested once.
        "fold": None,  # Only this one of them, counted from 0.
        "options": {},  # The builder's own.
        "cache": "",  # For prepared data: a folder or a gs:// path instead of the user's cache.
        "fingerprint": "",  # Of the data that the run started with; filled in by `train`.
        "stretch": False,  # Raise the contrast of dim 8-bit images, as is always done for deeper ones.
        "image_size": 256,  # *
        "tiles": False,  # * Crops of `image_size` instead of whole frames.
        "scale": 1.0,  # * Of the frames that tiles are cut from.
        # * Above 0, the model learns to find each image's scale, from tiles up to this many octaves off the right one.
        "octaves": 0.0,
        "object_share": 0.75,  # Of crops placed on an object.
        "hard_share": 0.0,  # Before that, up to this share is placed on the model's own false alarms.
    }
    config.augment = {
        "flip": True,  # Each way, half of the time.
        "rotate": 10.0,  # Degrees, either way.
        "scale": 0.2,  # 0.2 is 0.8 to 1.2.
        "squeeze": 0.0,  # 0.2 makes a sample up to 1.2 times as wide as it is high, or as high as it is wide.
        "shift": 0.1,  # As a share of the side.
        "colour": 0.0,  # Brightness, contrast and saturation, as `scale`; a quarter of it for the colour balance.
        "optics": 0.0,  # The chance of each of: blur, noise, shading, gamma, grey, a stain's colour, and a negative.
        "markings": 0.0,  # The share of samples that get lettering, a scale bar, an arrow or a counting chamber's grid.
        "margin": 0.0,  # A crop takes in this share of its side all round, so that turning it shows no mirror image.
        "paste": 0.0,  # * The share of samples on which the objects of a second crop are laid.
    }
    config.train = {
        "epochs": 120,
        "steps_per_epoch": 0,  # * 0: one sample from each training frame.
        "batch_size": 16,  # * Over all devices.
        "accumulate": 1,  # Take each batch in this many parts, to save memory.
        "optimizer": "adamw",  # Any in optax or optax.contrib, or your own function's path.
        "optimizer_options": {},  # Its arguments, such as {"b2": 0.99}.
        "learning_rate": 5e-5,
        "encoder_rate": 1.0,  # * The encoder's share of the learning rate.
        "frozen": [],  # * Patterns of the weights that stay as they start, such as ["encoder/*"].
        "schedule": "staircase",  # Times `decay` every `decay_epochs`; or "cosine".
        "decay": 0.99,
        "decay_epochs": 1,
        "warmup_epochs": 0.0,
        "weight_decay": 0.0,
        "upright_share": 0.0,  # This last share of the steps has no flips or rotations.
        "clip": 0.0,  # Each gradient value to +-clip; 0 is off.
        "clip_norm": 0.0,  # And then all gradients together to this norm.
        "average": 0.0,  # Validate and save a moving average of the weights with this decay, such as 0.99.
        "readers": 0,  # Processes that cut the crops, for an accelerator that waits for them. 0 uses threads.
        "validate_steps": 0,  # Validate and log only once this many steps have passed; 0 is after every epoch.
        "checkpoint_seconds": 120.0,
        "profile_steps": 0,  # Write a profiler trace of this many steps, for TensorBoard.
    }
    config.score = {
        "test": True,  # False leaves the test split unscored while you tune.
        "validation": False,  # Score the validation split too; always so when `test` is False.
        "settle": False,  # Choose the threshold and the smallest object on validation, and store them with the model.
        "size": 0,  # Score at this square size; 0 is each image's own.
        "stacked": False,  # Add asd_stacked and hd95_stacked; needs `size`.
        "empty_frames": True,  # False leaves out frames with no organism.
        "paper": "",  # Quote this paper's table in the report: "urnet" or "tvnet".
    }
    config.sweep = {
        "variants": [],  # Each is {"name": ..., "dotted.key": value, ...}. The first is the baseline.
        "seeds": [0, 1, 2],
    }
    return config
