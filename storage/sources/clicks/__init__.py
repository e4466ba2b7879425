"""Raw click logs: Yoochoose and Diginetica."""
