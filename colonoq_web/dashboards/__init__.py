"""The pages, grouped as the menu is. urls.py lists them all."""
