"""More routes of urls.py."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
