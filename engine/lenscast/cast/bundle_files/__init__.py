"""What a bundle holds besides its model: a card, examples, and the check for the device."""
