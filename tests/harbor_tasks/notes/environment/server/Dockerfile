FROM BASE
CMD ["python3", "server.py"]
