"""Where sessions are kept. All that decides or validates is shared; a back end only stores and finds."""
