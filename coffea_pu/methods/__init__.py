"""One file a method. Each maps the event record to one weight per particle."""
