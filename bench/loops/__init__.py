"""The control-flow benchmark: FizzBuzz in three spellings, and an LSTM in three."""
