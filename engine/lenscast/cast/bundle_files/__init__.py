"""What a bundle holds besides its model: a card, examples, and for a converted one the check for the device."""
