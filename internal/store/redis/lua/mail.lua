-- A client's mailbox, through which it hears that a hold of its is revoked or removed. A
-- message only has it renew that hold at once, so a second copy is harmless.
--
-- Keys: two for each call, the mailbox and its stem. The mailbox is a sorted set of the
--   latest messages, for a client that is about to subscribe. That one was heard proves
--   nothing, since anybody may listen.
-- Arguments: 'single' or 'cluster', then three for each call: 'post' or 'collect', the
--   channel, and the message or the number of messages to skip.
-- Replies: post, 1; collect, {'mail'} followed by up to 256 messages; or {'error', text}.

--[[ include common.lua ]]
return serveAll(#KEYS / 2, function(i)
  local key, verb, channel, message = KEYS[2 * i - 1], ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  if verb == 'collect' then
    return {'mail', unpack(call('zrange', key, message, tostring(message + 255)))}
  end
  local heard = ARGV[1] == 'cluster' and pcall_('spublish', channel, message)
  if type(heard) ~= 'number' then
    pcall_('publish', channel, message)
  end
  call('zadd', key, '0', message)
  call('pexpire', key, '3000')
  return 1
end)
