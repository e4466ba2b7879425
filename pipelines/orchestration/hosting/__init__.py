"""`windowshop ui` and `windowshop daemon`: the processes of Dagster, and the server in front of them."""
